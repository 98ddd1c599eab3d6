import { useQueryString } from "@/lib/location";
import { Input, Select } from "@/ui/field";

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const DAY_MS = 86_400_000;
const PRESETS = { "1": "Today", "7": "Last 7 days", "30": "Last 30 days", "90": "Last 90 days", all: "All time" };
const short = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const long = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeZone: "UTC" });

type Preset = keyof typeof PRESETS;
/** Days of the browser's calendar, both included. An end that is missing is open. */
export type Days = { first?: string; last?: string };

export const shortDay = (day: string) => short.format(new Date(day));
export const longDay = (day: string) => long.format(new Date(day));
export const addDays = (day: string, days: number) => new Date(Date.parse(day) + days * DAY_MS).toJSON().slice(0, 10);
export const daysBetween = (first: string, last: string) => (Date.parse(last) - Date.parse(first)) / DAY_MS;
export const today = () => new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toJSON().slice(0, 10);

const midnight = (day: string) => new Date(`${day}T00:00`).toJSON();
const asDay = (text = "") => (/^2\d{3}-\d\d-\d\d$/.test(text) && Date.parse(text) ? text : undefined);

/** The API's `[from, to)` for these days. */
export const instants = ({ first, last }: Days) => ({
  from: first && midnight(first),
  to: last && midnight(addDays(last, 1)),
});

/** A range of days that is kept in the URL, and the control that changes it. */
export function usePeriod(usual: Preset) {
  const [search, change] = useQueryString();
  const chosen = { first: asDay(search.from), last: asDay(search.to) };
  const isCustom = Boolean(chosen.first || chosen.last);
  const preset = search.days && Object.hasOwn(PRESETS, search.days) ? search.days : usual;
  const recent = preset === "all" ? {} : { first: addDays(today(), 1 - Number(preset)), last: today() };
  const days: Days = isCustom ? chosen : recent;

  function choose(value: string) {
    if (value === "custom") change({ days: undefined, from: days.first ?? addDays(today(), -29), to: today() });
    else change({ days: value === usual ? undefined : value, from: undefined, to: undefined });
  }

  const date = (name: "from" | "to", label: string) => (
    <div className="min-w-0 max-sm:flex-1 max-sm:basis-36">
      {/* It follows the URL only while out of focus, since a half-typed year is no valid day. */}
      <Input
        type="date"
        aria-label={label}
        ref={(input) => {
          if (input && input !== document.activeElement) input.value = asDay(search[name]) ?? "";
        }}
        onChange={({ target }) => asDay(target.value) && change({ [name]: target.value })}
      />
    </div>
  );
  const control = (
    <>
      <Select
        aria-label="Period"
        className={isCustom ? "max-sm:w-full" : undefined}
        value={isCustom ? "custom" : preset}
        onChange={({ target }) => choose(target.value)}
      >
        {Object.entries({ ...PRESETS, custom: "Custom range" }).map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </Select>
      {isCustom && date("from", "First day")}
      {isCustom && date("to", "Last day")}
    </>
  );
  return { days, control };
}
