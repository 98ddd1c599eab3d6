import type { ComponentProps } from "react";
import { Select } from "./field";

/** The browser's list may lack UTC, and spell a saved zone another way, so both are added. */
export function TimeZoneSelect(props: ComponentProps<"select"> & { value: string }) {
  const zones = new Set(["UTC", ...[props.value, ...Intl.supportedValuesOf("timeZone")].sort()]);
  return (
    <Select {...props}>
      {[...zones].map((zone) => (
        <option key={zone} value={zone}>
          {zone.replaceAll("_", " ")}
        </option>
      ))}
    </Select>
  );
}
