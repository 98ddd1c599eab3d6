/** The fields and filters that take a user or a team. Their value is the name that the API takes. */

import { useQuery } from "@tanstack/react-query";
import { clsx } from "clsx";
import { useCombobox } from "downshift";
import { X } from "lucide-react";
import { useContext, useEffect, useEffectEvent, useRef, useState } from "react";
import { explain } from "@/api/client";
import { findName, type Kind, suggestNames } from "@/api/names";
import { words } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { nameMeant, personLabel } from "@/lib/names";
import { Button } from "@/ui/button";
import { EnclosingForm } from "@/ui/dialog";
import { Input, SearchInput } from "@/ui/field";
import { usePersonLabel } from "./person";

const PAUSE_MS = 200;

type Option = { name: string; label: string; note?: string; isNew?: boolean };

type Props = {
  value: string;
  onChange: (name: string) => void;
  required?: boolean;
  /** Offers to make one with the typed name. That has to be chosen from the list. */
  mayCreate?: boolean;
};

type PickerProps = Props & {
  kind: Kind;
  /** A filter has no `Field` around it, and changes only when the typing pauses. */
  filterLabel?: string;
  /** Takes the place of `onChange` for a choice from the list. */
  onChoose?: (name: string) => void;
};

function useAfterPause(text: string | undefined): string | undefined {
  const [paused, setPaused] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setPaused(text), text ? PAUSE_MS : 0);
    return () => clearTimeout(timer);
  }, [text]);
  return paused;
}

/** Stops a `FormDialog` from sending a name that nobody has. */
function useMustExist(kind: Kind, name: string) {
  const form = useContext(EnclosingForm);
  useEffect(() => {
    if (!form || !name) return;
    async function check() {
      if (!(await findName(kind, name))) throw new Error(`There is no ${kind} “${name}”. Choose one from the list.`);
    }
    form.checks.add(check);
    return () => void form.checks.delete(check);
  }, [form, kind, name]);
}

function Picker({ kind, value, onChange, onChoose = onChange, required, mayCreate, filterLabel }: PickerProps) {
  const form = useContext(EnclosingForm);
  const [typed, setTyped] = useState<string>();
  const [isOpen, setOpen] = useState(false);
  const [created, setCreated] = useState<string>();
  // A link or Back may change a filter, which must then show its new value.
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (document.activeElement !== input.current) setTyped(undefined);
  }, [value]);
  useMustExist(kind, value === created ? "" : value);
  const label = usePersonLabel(kind === "user" && typed === undefined ? value : null) || value;

  const text = typed?.trim() ?? "";
  const isPaused = useAfterPause(typed) === typed;
  const { data: found, error } = useQuery({
    queryKey: ["suggested", "/v1/names", kind, text],
    queryFn: () => suggestNames(kind, text),
    enabled: isPaused && (isOpen || typed !== undefined),
  });
  const meant = found && nameMeant(text, found);
  const options: Option[] = (found ?? []).map(({ name, display_name, team }) => ({
    name,
    label: kind === "user" ? personLabel(name, display_name) : name,
    note: kind === "user" ? [display_name && name, team].filter(Boolean).join(" · ") : undefined,
  }));
  if (mayCreate && found && text && !meant) options.push({ name: text, label: `New ${kind} “${text}”`, isNew: true });

  const settle = useEffectEvent(() => {
    onChange(meant ?? text);
    if (meant && options.length === 1) setOpen(false);
  });
  useEffect(() => {
    if (typed !== undefined && isPaused && found) settle();
  }, [typed, isPaused, found]);

  const { getInputProps, getMenuProps, getItemProps, highlightedIndex } = useCombobox({
    items: options,
    isOpen,
    inputValue: typed ?? label,
    selectedItem: null,
    itemToString: (option) => option?.label ?? "",
    onIsOpenChange: (change) => setOpen(change.isOpen),
    onSelectedItemChange({ selectedItem: option }) {
      if (!option) return;
      setTyped(undefined);
      setCreated(option.isNew ? option.name : undefined);
      form?.onEdit();
      onChoose(option.name);
    },
  });
  // The id and the label come from the enclosing `Field`.
  const {
    id: _id,
    "aria-labelledby": _label,
    ...inputProps
  } = getInputProps({
    ref: input,
    onChange({ currentTarget }) {
      setTyped(currentTarget.value);
      if (!filterLabel) onChange(currentTarget.value.trim());
    },
    onBlur() {
      if (typed === undefined || (text && !found)) return;
      onChange(meant ?? text);
      if (meant || !text) setTyped(undefined);
    },
  });
  const shared = { ...inputProps, required, maxLength: 256, spellCheck: false, autoCapitalize: "none" };
  const isListShown = isOpen && options.length > 0;
  const status = error ? explain(error) : found?.length === 0 && !isListShown && `No ${kind} matches.`;
  const floating = "absolute inset-x-0 top-full z-30 mt-1 rounded-lg border bg-raised text-[13px] shadow-float";
  return (
    <div className={clsx("relative", filterLabel && "min-w-0 flex-1 basis-36")}>
      {filterLabel ? <SearchInput label={filterLabel} {...shared} /> : <Input placeholder="Search" {...shared} />}
      <ul {...getMenuProps({ "aria-label": "Suggestions" })} hidden={!isListShown} className={clsx(floating, "p-1")}>
        {isListShown &&
          options.map((option, index) => (
            <li
              key={option.name}
              {...getItemProps({ item: option, index })}
              className={clsx(
                "wrap-anywhere cursor-pointer rounded px-2 py-1.5 max-sm:py-2.5",
                index === highlightedIndex && "bg-hover",
              )}
            >
              {option.label}
              {option.note && <span className="block text-muted text-xs">{option.note}</span>}
            </li>
          ))}
      </ul>
      {isOpen && status && (
        <p role="status" className={clsx(floating, "pointer-events-none px-3 py-2 text-muted")}>
          {status}
        </p>
      )}
    </div>
  );
}

export const PersonPicker = (props: Props) => <Picker kind="user" {...props} />;
export const TeamPicker = (props: Props) => <Picker kind="team" {...props} />;

/** Several teams. A name that is typed and not yet chosen counts too, so that saving does not drop it. */
export function TeamsPicker({ value, onChange }: { value: string[]; onChange: (teams: string[]) => void }) {
  const form = useContext(EnclosingForm);
  const [chosen, setChosen] = useState(value);
  const [typed, setTyped] = useState("");
  function change(teams: string[], text: string) {
    setChosen([...new Set(teams)]);
    setTyped(text);
    onChange([...new Set(text ? [...teams, text] : teams)]);
  }
  function remove(team: string) {
    form?.onEdit();
    const others = chosen.filter((other) => other !== team);
    change(others, typed);
  }
  return (
    <>
      <div className="flex flex-wrap gap-1.5 empty:hidden">
        {chosen.map((team) => (
          <Button
            key={team}
            size="sm"
            aria-label={`Remove ${team}`}
            className="max-w-full"
            onClick={() => remove(team)}
          >
            <span className="truncate">{team}</span>
            <X aria-hidden className="size-3.5 shrink-0" />
          </Button>
        ))}
      </div>
      <Picker
        kind="team"
        value={typed}
        onChange={(text) => change(chosen, text)}
        onChoose={(team) => change([...chosen, team], "")}
      />
    </>
  );
}

/** A value of the URL's query. It takes any text, since usage and the ledger outlive users and teams. */
export function NameFilter({ kind, name = kind, label = words(kind) }: { kind: Kind; name?: string; label?: string }) {
  const [search, change] = useQueryString();
  const value = search[name] ?? "";
  const apply = (next: string) => next !== value && change({ [name]: next || undefined });
  return <Picker filterLabel={label} kind={kind} value={value} onChange={apply} />;
}
