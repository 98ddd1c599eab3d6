// Shows the latest run as it happens. A model's text goes in as text, never as HTML: a tool's result can steer it.
const messages = document.getElementById("messages");
const status = document.getElementById("status");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const newDraft = () => messages.appendChild(element("p", { className: "assistant" }));
let draft = newDraft();

const events = new EventSource(messages.dataset.events); // It reconnects by itself, from the last event.
events.onmessage = ({ data }) => {
  const { kind, text, url } = JSON.parse(data);
  if (kind === "append") {
    draft.append(text);
  } else if (kind === "replace") {
    draft.textContent = text;
  } else if (kind === "message") {
    draft.textContent = text;
    draft = newDraft();
  } else {
    status.textContent = text;
    if (url) status.append(" ", element("a", { href: url, target: "_blank", textContent: "Open it" }));
  }
  if (kind === "finished") {
    events.close();
    document.getElementById("send").disabled = false;
  }
};
events.onerror = () => {
  if (events.readyState === EventSource.CLOSED) status.textContent = "The connection was lost. Reload the page.";
};
