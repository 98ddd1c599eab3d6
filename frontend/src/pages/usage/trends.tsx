import { useNavigate } from "@tanstack/react-router";
import { count, money, plural } from "@/lib/format";
import { DailyChart } from "./chart";
import { addDays, type Days, daysBetween, today } from "./period";
import { type Group, type Selection, useRunsLink } from "./report";

const MOST_MODELS = 5;
const MOST_EMPTY_DAYS = 731;
const TOKEN_KINDS = [
  { field: "input_tokens", name: "Input", color: 1 },
  { field: "output_tokens", name: "Output", color: 2 },
  { field: "cache_write_tokens", name: "Cache write", color: 3 },
  { field: "cache_read_tokens", name: "Cache read", color: 6 },
] as const;

const sum = (rows: Group[], field: keyof Group) => rows.reduce((all, row) => all + Number(row[field] ?? 0), 0);
const ticks = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function grouped(rows: Group[], by: "day" | "model"): Map<string, Group[]> {
  const groups = new Map<string, Group[]>();
  for (const row of rows) {
    const group = groups.get(row[by] ?? "") ?? [];
    group.push(row);
    groups.set(row[by] ?? "", group);
  }
  return groups;
}

/** Quiet days keep their place on the axis, unless the period is too long to draw them. */
function axis(used: string[], { first = used[0] ?? today(), last = today() }: Days): string[] {
  const length = daysBetween(first, last) + 1;
  return length > MOST_EMPTY_DAYS ? used : Array.from({ length }, (_, at) => addDays(first, at));
}

/** `rows` are grouped by day and model. */
export function Trends({ rows, selection }: { rows: Group[]; selection: Selection }) {
  const navigate = useNavigate();
  const runsOf = useRunsLink();
  const onPick =
    runsOf(selection) &&
    ((day: string) => void navigate(runsOf({ ...selection, days: { first: day, last: day } }) ?? {}));

  const byDay = grouped(rows, "day");
  const days = axis([...byDay.keys()], selection.days).map((day) => ({ day, used: byDay.get(day) ?? [] }));
  const priced = [...grouped(rows, "model")]
    .map(([name, used]) => ({ name, models: [name], cost: sum(used, "cost_usd") }))
    .filter(({ cost }) => cost > 0)
    .sort((one, other) => other.cost - one.cost);
  const others = priced.slice(MOST_MODELS).map(({ name }) => name);
  const series = [...priced.slice(0, MOST_MODELS), ...(others.length ? [{ name: "Others", models: others }] : [])];

  return (
    <div className="grid grid-cols-1 gap-4 lg:grid-cols-2">
      <DailyChart
        title="Cost by day"
        series={series.map(({ name }, at) => ({ name, color: at + 1 }))}
        stacks={days.map(({ day, used }) => {
          const unpriced = sum(used, "unpriced_requests");
          return {
            day,
            values: series.map(({ models }) =>
              sum(
                used.filter(({ model }) => models.includes(model ?? "")),
                "cost_usd",
              ),
            ),
            note: unpriced ? `${plural(unpriced, "request")} of unknown cost` : undefined,
          };
        })}
        format={money}
        tick={(value) => `$${ticks.format(value)}`}
        nothing={
          sum(rows, "unpriced_requests")
            ? "The cost is unknown. An operator can give these models a price in the configuration file."
            : "Nothing was spent in this period."
        }
        onPick={onPick}
      />
      <DailyChart
        title="Tokens by day"
        series={[...TOKEN_KINDS]}
        stacks={days.map(({ day, used }) => ({ day, values: TOKEN_KINDS.map(({ field }) => sum(used, field)) }))}
        format={count}
        tick={ticks.format}
        nothing="No model was used in this period."
        onPick={onPick}
      />
    </div>
  );
}
