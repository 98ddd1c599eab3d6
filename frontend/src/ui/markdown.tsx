import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { isWebUrl } from "@/lib/location";
import { Code } from "./code";

const PLUGINS = [remarkGfm];

const Heading: Components["h3"] = ({ children }) => <h3>{children}</h3>;

const PARTS: Components = {
  h1: Heading,
  h2: Heading,
  h4: Heading,
  h5: Heading,
  h6: Heading,
  a: ({ href, children }) =>
    isWebUrl(href) ? (
      <a href={href} title={href} target="_blank" rel="noreferrer" className="link">
        {children}
      </a>
    ) : (
      children
    ),
  // Fetching an image would hand its URL, and whatever a model put in it, to a stranger.
  img: ({ alt, src }) => (
    <span title={src} className="text-muted">
      [Image not loaded{alt && `: ${alt}`}]
    </span>
  ),
  input: ({ checked }) => <span>{checked ? "☑" : "☐"}</span>,
  pre: ({ node }) => {
    const code = node?.children[0];
    const text = code?.type === "element" && code.children[0]?.type === "text" ? code.children[0].value : "";
    return <Code text={text.trimEnd()} className="md-block" />;
  },
  table: ({ children }) => (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
    <div tabIndex={0} className="md-block overflow-x-auto rounded-md border">
      <table>{children}</table>
    </div>
  ),
};

/** HTML in the text stays text. */
export const Markdown = memo(function Markdown({ text }: { text: string }) {
  return (
    <div className="markdown">
      <ReactMarkdown remarkPlugins={PLUGINS} components={PARTS}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
