import { useEffect, useEffectEvent, useId, useState } from "react";
import { useQueryString } from "@/lib/location";
import { SearchInput } from "@/ui/field";

const PAUSE_MS = 300;

type Props = { name: string; label: string; suggestions?: readonly string[] };

/** One value of the URL's query, which changes when the typing pauses. */
export function Filter({ name, label, suggestions }: Props) {
  const [search, change] = useQueryString();
  const [draft, setDraft] = useState<string>();
  const apply = () => draft !== undefined && change({ [name]: draft.trim() || undefined });
  const applyLatest = useEffectEvent(apply);
  useEffect(() => {
    if (draft === undefined) return;
    const timer = setTimeout(() => applyLatest(), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  const listId = useId();
  return (
    <div className="min-w-0 flex-1 basis-36">
      <SearchInput
        label={label}
        list={suggestions && listId}
        value={draft ?? search[name] ?? ""}
        onChange={(event) => setDraft(event.target.value)}
        onBlur={() => {
          apply();
          setDraft(undefined);
        }}
      />
      {suggestions && (
        <datalist id={listId}>
          {suggestions.map((suggestion) => (
            <option key={suggestion} value={suggestion} />
          ))}
        </datalist>
      )}
    </div>
  );
}
