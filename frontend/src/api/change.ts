// biome-ignore lint/style/noRestrictedImports: this is the wrapper
import { type UseMutationOptions, type UseMutationResult, useMutation } from "@tanstack/react-query";
import { useRef } from "react";

/** Makes `mutate` do nothing while an earlier one is under way. `isPending` is a render too late for that. */
export function useOneAtATime<Data, Failure, Input, Context>(
  mutation: UseMutationResult<Data, Failure, Input, Context>,
): UseMutationResult<Data, Failure, Input, Context> {
  const running = useRef(new Set<string>());
  const mutate = (...[input, options]: Parameters<typeof mutation.mutate>) => {
    // One hook may serve every row of a list, and a change to one row must not swallow a change to the next.
    const target = JSON.stringify((input as { params?: unknown } | undefined)?.params ?? null);
    if (running.current.has(target)) return;
    running.current.add(target);
    mutation
      .mutateAsync(input as Input, options)
      .catch(() => {}) // The mutation holds the error.
      .finally(() => running.current.delete(target));
  };
  return { ...mutation, mutate };
}

/** Sends a change, with the options of `useMutation`. For a single request, `api.useMutation` does the same. */
export function useChange<Data = unknown, Input = void>(options: UseMutationOptions<Data, Error, Input>) {
  return useOneAtATime(useMutation(options));
}
