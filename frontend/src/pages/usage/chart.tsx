import { Bar, BarChart, CartesianGrid, Tooltip, XAxis, YAxis } from "recharts";
import { longDay, shortDay } from "./period";

export type Series = { name: string; color: number };
export type Stack = { day: string; values: number[]; note?: string };

type Props = {
  title: string;
  series: Series[];
  stacks: Stack[];
  format: (value: number) => string;
  tick: (value: number) => string;
  nothing: string;
  onPick?: (day: string) => void;
};

const AXIS = { tickLine: false, axisLine: false, tick: { fill: "var(--color-muted)", fontSize: 11 } };
const paint = ({ color }: Series) => `var(--color-chart-${color})`;

/** One stacked bar for each day. The breakdown by day offers the same figures and links to a keyboard. */
export function DailyChart({ title, series, stacks, format, tick, nothing, onPick }: Props) {
  const hasBars = stacks.some(({ values }) => values.some(Boolean));
  return (
    <figure aria-label={title} className="card grid grid-cols-1 content-start gap-3 p-4">
      <figcaption className="font-semibold">{title}</figcaption>
      {hasBars ? (
        <BarChart
          responsive
          data={stacks}
          title={title}
          className="h-48 w-full"
          margin={{ top: 6, right: 4 }}
          barCategoryGap="18%"
        >
          <CartesianGrid vertical={false} stroke="var(--color-line)" />
          <XAxis dataKey="day" tickFormatter={shortDay} minTickGap={32} {...AXIS} />
          <YAxis width="auto" niceTicks="snap125" tickFormatter={tick} {...AXIS} />
          <Tooltip
            isAnimationActive={false}
            cursor={{ fill: "var(--color-subtle)" }}
            content={({ label }) => {
              const stack = stacks.find(({ day }) => day === label);
              return stack && <Figures stack={stack} series={series} format={format} />;
            }}
          />
          {series.map((each, at) => (
            <Bar
              key={each.name}
              name={each.name}
              dataKey={(stack: Stack) => stack.values[at]}
              stackId="day"
              fill={paint(each)}
              maxBarSize={40}
              isAnimationActive={false}
              cursor={onPick && "pointer"}
              onClick={({ payload }) => onPick?.(payload.day)}
            />
          ))}
        </BarChart>
      ) : (
        <p className="grid h-48 place-items-center rounded-md bg-canvas px-6 text-center text-muted">{nothing}</p>
      )}
      <ul className="flex flex-wrap gap-x-4 gap-y-1 text-muted text-xs">
        {hasBars &&
          series.map((each) => (
            <li key={each.name} className="flex min-w-0 items-center gap-1.5">
              <Key series={each} />
            </li>
          ))}
      </ul>
    </figure>
  );
}

function Key({ series }: { series: Series }) {
  return (
    <>
      <span className="size-2 shrink-0 rounded-xs" style={{ background: paint(series) }} />
      <span className="truncate">{series.name}</span>
    </>
  );
}

function Figures({ stack, series, format }: { stack: Stack } & Pick<Props, "series" | "format">) {
  return (
    <div className="grid max-w-64 grid-cols-1 gap-1 rounded-lg border bg-raised px-3 py-2 text-xs shadow-float">
      <p className="font-medium">{longDay(stack.day)}</p>
      {series.map((each, at) =>
        stack.values[at] ? (
          <p key={each.name} className="flex items-center gap-1.5">
            <Key series={each} />
            <span className="ml-auto pl-3 tabular-nums">{format(stack.values[at])}</span>
          </p>
        ) : null,
      )}
      {stack.note && <p className="text-muted">{stack.note}</p>}
    </div>
  );
}
