import { useState } from "react";

export function store(key: string, value: unknown): void {
  try {
    sessionStorage.setItem(`deputize.${key}`, JSON.stringify(value));
  } catch {
    // The storage is full, so the value lasts only until a reload.
  }
}

/** Removes every value whose key ends with this id. */
export function forgetStored(id: string): void {
  for (const key of Object.keys(sessionStorage)) if (key.endsWith(`.${id}`)) sessionStorage.removeItem(key);
}

/** State that outlives a reload of this tab. */
export function useStored<T>(key: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState<T>(
    () => JSON.parse(sessionStorage.getItem(`deputize.${key}`) ?? "null") ?? initial,
  );
  return [
    value,
    (next) => {
      setValue(next);
      store(key, next);
    },
  ];
}
