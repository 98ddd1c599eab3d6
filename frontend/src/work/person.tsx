import { useQuery } from "@tanstack/react-query";
import { displayNameOf } from "@/api/names";
import { unmask } from "@/lib/json";
import { isKeyId, personLabel } from "@/lib/names";

/** What to call a user: their display name, or their id until that is known or if they have none. */
export function usePersonLabel(user: string | null): string {
  const { data } = useQuery({
    queryKey: ["person", "/v1/names", user],
    queryFn: () => displayNameOf(user ?? ""),
    enabled: Boolean(user),
    staleTime: 60_000,
  });
  return unmask(personLabel(user, data));
}

type Props = {
  user: string | null;
  team?: string | null;
  /** Two people may have one display name, so show the id wherever a decision rests on who it is. */
  withId?: boolean;
};

export function Person({ user, team, withId }: Props) {
  const label = usePersonLabel(user);
  const id = unmask(personLabel(user));
  if (!user) return null;
  return (
    <span title={user}>
      {label}
      {withId && label !== id && ` (${id})`}
      {team && `, in ${team}`}
    </span>
  );
}

/** Who decided an approval. */
export function Decider({ user, withId }: Props) {
  return isKeyId(user) ? <span title={user ?? ""}>an admin's key</span> : <Person user={user} withId={withId} />;
}
