import { unmask } from "@/lib/json";
import { Person } from "@/work/person";
import { actorLabel, type Entry } from "./describe";

/** Who did what an entry records. In a sentence, a person has their id too, since display names can repeat. */
export function Actor({ entry, inSentence }: { entry: Entry; inSentence?: boolean }) {
  if (entry.actor_name && entry.actor.startsWith("usr_")) return <Person withId={inSentence} user={entry.actor_name} />;
  const label = unmask(actorLabel(entry));
  return <span title={entry.actor}>{inSentence ? label.charAt(0).toLowerCase() + label.slice(1) : label}</span>;
}
