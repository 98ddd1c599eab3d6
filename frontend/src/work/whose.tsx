import { useViewer } from "@/api/viewer";
import { useQueryString } from "@/lib/location";
import { Segments } from "@/ui/tabs";

const OPTIONS = [
  { value: "mine", label: "Mine" },
  { value: "everyone", label: "Everyone" },
] as const;

/** An admin's lists span all users. This narrows them to the admin's own, until they ask for everyone's. */
export function useWhose() {
  const { me, isAnyAdmin } = useViewer();
  const [search, change] = useQueryString();
  const isEveryone = isAnyAdmin && search.whose === "everyone";
  const choose = (whose: string) => change({ whose: whose === "mine" ? undefined : whose });
  return {
    isEveryone,
    user: isAnyAdmin && !isEveryone ? me.user : undefined,
    control: isAnyAdmin && (
      <Segments label="Whose" value={isEveryone ? "everyone" : "mine"} options={OPTIONS} onChange={choose} />
    ),
  };
}
