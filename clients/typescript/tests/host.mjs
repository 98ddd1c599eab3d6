// A host application. Each line in is the body of an async function and its variables; each line out is its result.
import { createInterface } from "node:readline";
import * as client from "@deputize/client";

const AsyncFunction = (async () => {}).constructor;

const failure = (work) =>
  Promise.resolve()
    .then(work)
    .then(
      () => null,
      (error) => ({ ...error, name: error.name, message: error.message }),
    );

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

for await (const line of createInterface({ input: process.stdin })) {
  const { code, given } = JSON.parse(line);
  const deputize = new client.Deputize(given.url, given.key, given.options);
  const scope = { ...client, failure, all, deputize, ada: deputize.user(given.user), ...given };
  const reply = await new AsyncFunction(...Object.keys(scope), code)(...Object.values(scope)).then(
    (result = null) => ({ result }),
    (error) => ({ error: error.stack }),
  );
  console.log(JSON.stringify(reply));
}
