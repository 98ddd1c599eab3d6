import { expect, test } from "vitest";
import { sendOnce } from "./retries";

test("a POST keeps its key until it succeeds or its body changes", async () => {
  const keys: (string | null)[] = [];
  async function post(body: string, isLost: boolean) {
    const sent = sendOnce(new Request("http://localhost/v1/runs", { method: "POST", body }), async ({ headers }) => {
      keys.push(headers.get("Idempotency-Key"));
      if (isLost) throw new Error("Lost.");
      return new Response();
    });
    await (isLost ? expect(sent).rejects.toThrow("Lost.") : sent);
  }
  await post("a", true);
  await post("a", false);
  await post("a", true);
  await post("b", false);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3]);
});
