// One turn of a chat on the Vercel AI SDK. All that lasts between turns is `messages`.
import { createOpenAI } from "@ai-sdk/openai";
import { approveDecided, deputizeTools, usageReporter } from "@deputize/client/ai";
import { generateText, stepCountIs, streamText, wrapLanguageModel } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;

export async function turn(ada, { conversationId, messages, text, approved, isStreamed, toolOptions, sdkOptions }) {
  if (text) {
    messages.push({ role: "user", content: text });
  } else if (approved !== null) {
    const { content } = messages.findLast(({ role }) => role === "assistant");
    const requests = content.filter(({ type }) => type === "tool-approval-request");
    const answers = requests.map(({ approvalId }) => ({ type: "tool-approval-response", approvalId, approved }));
    messages.push({ role: "tool", content: answers });
  } else {
    const decided = await approveDecided(ada, { conversationId, messages });
    messages = decided.messages;
    if (decided.waitingOn.length) return [decided.waitingOn, messages];
  }
  const middleware = usageReporter(ada, "openai:gpt-5.4");
  const result = await (isStreamed ? streamText : generateText)({
    model: wrapLanguageModel({ model: createOpenAI()("gpt-5.4"), middleware }),
    tools: await deputizeTools(ada, { conversationId, messages, ...toolOptions }),
    messages,
    stopWhen: stepCountIs(20),
    experimental_telemetry: { isEnabled: false },
    ...sdkOptions,
  });
  // In version 6, `response` has the messages of every step.
  messages.push(...((await result.responseMessages) ?? (await result.response).messages));
  const { waitingOn } = await approveDecided(ada, { conversationId, messages });
  return [waitingOn.length ? waitingOn : await result.text, messages];
}
