export type Page = { data: unknown[]; next_cursor?: string | null; has_more?: boolean };

/** A list. Iterating over it gives every item, and fetches each page when it is reached. */
export class Pager<P extends Page> implements AsyncIterable<P["data"][number]> {
  constructor(private readonly fetchPage: (cursor?: string) => Promise<P>) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<P["data"][number]> {
    for await (const page of this.pages()) yield* page.data as Awaited<P["data"][number]>[];
  }

  async all(): Promise<P["data"][number][]> {
    const items = [];
    for await (const item of this) items.push(item);
    return items;
  }

  /** One page, with its `data` and `next_cursor`. */
  page(): Promise<P> {
    return this.fetchPage();
  }

  async *pages(): AsyncGenerator<P> {
    for (let page = await this.fetchPage(); ; page = await this.fetchPage(page.next_cursor)) {
      yield page;
      // The billing feed has a cursor even when it has run dry.
      if (!page.next_cursor || page.has_more === false) return;
    }
  }
}
