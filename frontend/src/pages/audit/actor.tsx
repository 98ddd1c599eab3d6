import { unmask } from "@/lib/json";
import { Person } from "@/work/person";
import { actorLabel, type Entry } from "./describe";

/** Who did what an entry records. */
export function Actor({ entry, withId }: { entry: Entry; withId?: boolean }) {
  if (entry.actor_name && entry.actor.startsWith("usr_")) return <Person withId={withId} user={entry.actor_name} />;
  return <span title={entry.actor}>{unmask(actorLabel(entry))}</span>;
}
