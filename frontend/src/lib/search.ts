/** A test of whether some texts have every word of the query, in any case and order. */
export function hasWordsOf(query: string): (...texts: (string | null | undefined)[]) => boolean {
  const words = query.toLowerCase().match(/\S+/g) ?? [];
  return (...texts) => {
    const text = texts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}
