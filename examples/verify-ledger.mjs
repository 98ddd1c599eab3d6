// Verifies a Deputize ledger export as docs/ledger.md specifies. Needs Node 20 and nothing else.
//
//   node verify-ledger.mjs EXPORT.jsonl KEYS.json [CHECKPOINT.jsonl]
//
// The files are UTF-8. Exits 0 if the export is intact, 1 if it was tampered with, and 2 if it cannot be checked.

import { createHash, createPublicKey, verify } from "node:crypto";
import { createReadStream, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

class Tampered extends Error {}

function demand(holds, fault) {
  if (!holds) throw new Tampered(fault);
}

// RFC 8785 is JSON.stringify with the names sorted.
function canonical(value) {
  if (value === null || typeof value !== "object") {
    demand(typeof value !== "number" || Number.isFinite(value), "a number is out of range");
    return JSON.stringify(value);
  }
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  return `{${Object.keys(value).sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`)}}`;
}

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const hashOf = (domain, { hash, signature, ...rest }) => sha256(`deputize/ledger/v1/${domain}\0${canonical(rest)}`);
const fingerprint = (publicKey) => sha256(Buffer.from(publicKey, "hex")).slice(0, 32);

function isSignedBy(publicKey, hash, signature) {
  if (typeof signature !== "string" || !/^[0-9a-f]{128}$/.test(signature)) return false;
  const x = Buffer.from(publicKey, "hex").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  return verify(null, Buffer.from(hash, "hex"), key, Buffer.from(signature, "hex"));
}

function demandSigned(line, type, keys, where) {
  demand(line?.type === type && line.version === 1, `${where}: no such ${type}`);
  demand(keys.has(line.key_id), `${where}: unknown key`);
  demand(hashOf(type, line) === line.hash, `${where}: changed content`);
  demand(isSignedBy(keys.get(line.key_id), line.hash, line.signature), `${where}: bad signature`);
}

// JSON.parse keeps the last of two equal names, and then has fewer names than the text.
const countNames = (text) => text.replace(/"(?:[^"\\]|\\.)*"/g, "").split(":").length;

async function* linesOf(path) {
  for await (const text of createInterface({ input: createReadStream(path), crlfDelay: Infinity })) {
    if (!text.trim()) continue;
    let line;
    try {
      line = JSON.parse(text.trim());
    } catch {}
    demand(line && typeof line === "object", `${path}: a line is not a JSON object`);
    demand(countNames(text) === countNames(JSON.stringify(line)), `${path}: a line repeats a name`);
    yield line;
  }
}

async function savedHeads(path, keys, scope) {
  const heads = new Map();
  let previous;
  for await (const line of linesOf(path)) {
    if (line.position !== "closing") continue;
    demandSigned(line, "checkpoint", keys, path);
    demand(line.series === (previous ?? line).series && line.part === (previous?.part ?? 0) + 1, `${path}: gap`);
    for (const head of line.heads) {
      const owners = head.chain.split("@");
      if ([scope.user_id, scope.team_id].every((id) => id === null || owners.includes(id))) heads.set(head.chain, head);
    }
    previous = line;
  }
  demand(previous?.last, `${path}: missing tail`);
  return heads;
}

function demandActorSigned({ chain, step, prev_hash, payload }, where) {
  const signed = hashOf("statement", { chain, step, prev_hash, payload: payload.statement });
  demand(chain.split("@")[0] === `actor_${fingerprint(payload.public_key)}`, `${where}: another actor's key`);
  demand(isSignedBy(payload.public_key, signed, payload.signature), `${where}: bad signature of the actor`);
}

async function verifyExport(path, keys, checkpointPath) {
  const lines = linesOf(path);
  const next = async () => (await lines.next()).value;
  let first, saved, entries = 0, compared = 0;
  const isEarly = (head) => first.scope.from !== null && head.time < first.scope.from;
  const isLate = (head) => first.scope.to !== null && head.time >= first.scope.to;

  async function checkpoint(position, part) {
    const [line, where] = [await next(), `${position} of part ${part}`];
    demandSigned(line, "checkpoint", keys, where);
    first ??= line;
    demand(line.series === first.series && line.position === position && line.part === part, `${where}: gap`);
    return line;
  }

  async function walk({ chain, first_step, prev_hash, last_step }) {
    const head = saved.get(chain);
    saved.delete(chain);
    let [step, hash] = [first_step - 1, prev_hash];
    demand(!head || head.step >= step || isEarly(head), `${chain}: starts after the saved checkpoint`);
    for (;;) {
      if (head?.step === step) {
        demand(head.hash === hash, `${chain} step ${step}: rewritten since the saved checkpoint`);
        compared += 1;
      }
      if (step === last_step) break;
      const [entry, where] = [await next(), `${chain} step ${++step}`];
      demand(entry?.chain === chain && entry.step === step, `${where}: gap`);
      demand(entry.prev_hash === hash, `${where}: wrong previous hash`);
      demandSigned(entry, "entry", keys, where);
      if (entry.kind === "actor.appended") demandActorSigned(entry, where);
      hash = entry.hash;
      entries += 1;
    }
    demand(!head || head.step <= step || isLate(head), `${chain} step ${step + 1}: missing tail`);
    return [chain, step, hash];
  }

  for (let part = 1, last = false; !last; part++) {
    const opening = await checkpoint("opening", part);
    saved ??= checkpointPath ? await savedHeads(checkpointPath, keys, opening.scope) : new Map();
    const reached = [];
    for (const span of opening.spans) reached.push(await walk(span));
    const closing = await checkpoint("closing", part);
    const heads = closing.heads.map(({ chain, step, hash }) => [chain, step, hash]);
    demand(canonical(heads) === canonical(reached), `closing of part ${part}: other heads`);
    last = closing.last;
  }
  demand((await next()) === undefined, "a line follows the last checkpoint");
  for (const head of saved.values()) demand(isEarly(head) || isLate(head), `${head.chain}: missing chain`);
  if (checkpointPath && !compared) throw new Error("the checkpoint has no head in common with the export");
  return `${entries} entries, exported at ${first.time}, covering ${JSON.stringify(first.scope)}`;
}

try {
  const [exportPath, keysPath, checkpointPath] = process.argv.slice(2);
  if (!keysPath) throw new Error("give EXPORT.jsonl KEYS.json [CHECKPOINT.jsonl]");
  const { data } = JSON.parse(readFileSync(keysPath, "utf8").trim());
  const keys = new Map(data.map(({ public_key }) => [`lk_${fingerprint(public_key)}`, public_key]));
  console.log(`Intact: ${await verifyExport(exportPath, keys, checkpointPath)}`);
} catch (error) {
  console.log(`${error instanceof Tampered ? "Tampered" : "Cannot check"}: ${error.message}`);
  process.exitCode = error instanceof Tampered ? 1 : 2;
}
