import { useViewer } from "@/api/viewer";
import { useQueryString } from "@/lib/location";
import { Segments } from "@/ui/tabs";

const OPTIONS = [
  { value: "mine", label: "Mine" },
  { value: "everyone", label: "Everyone" },
] as const;

/** An admin's lists span all users. This narrows them to the admin's own, until they ask for everyone's. */
export function useWhose() {
  const { me, isAdmin } = useViewer();
  const [search, change] = useQueryString();
  const isEveryone = isAdmin && search.whose === "everyone";
  const choose = (whose: string) => change({ whose: whose === "mine" ? undefined : whose });
  return {
    isEveryone,
    user: isAdmin && !isEveryone ? me.user : undefined,
    control: isAdmin && (
      <Segments label="Whose" value={isEveryone ? "everyone" : "mine"} options={OPTIONS} onChange={choose} />
    ),
  };
}
