// A list that is too long to show whole. Its place and its search are in the address, as `page` and `q`.
import type { Child, FC } from 'hono/jsx';
import type { Fields } from '../fields.js';
import { number, query } from '../format.js';

export interface Page<Item> {
  items: Item[];
  /** From 1. */
  number: number;
  /** How many items come before it, and how many there are in all. */
  offset: number;
  total: number;
}

/** A page that isn't there gives the nearest one, since lists shrink under old links. */
export function pageOf<Item>(items: Item[], wanted: string | undefined, length: number): Page<Item> {
  const last = Math.ceil(items.length / length);
  const number = Math.max(1, Math.min(Math.floor(Number(wanted)) || 1, last));
  const offset = (number - 1) * length;
  return { items: items.slice(offset, offset + length), number, offset, total: items.length };
}

/** `kept` is what the address must keep. */
export const Paging: FC<{ page: Page<unknown>; kept: Fields }> = ({ page, kept }) => {
  const { items, offset, total } = page;
  if (items.length === total) return <></>;
  const link = (step: number, label: string, isThere: boolean): Child => {
    const href = query({ ...kept, page: String(page.number + step) });
    return (
      <a class="button small" href={isThere ? href : undefined} aria-disabled={isThere ? undefined : 'true'}>
        {label}
      </a>
    );
  };
  return (
    <nav class="paging" aria-label="Pages">
      {link(-1, '← Previous', offset > 0)}
      <span class="soft">
        {number(offset + 1)} to {number(offset + items.length)} of {number(total)}
      </span>
      {link(1, 'Next →', offset + items.length < total)}
    </nav>
  );
};

export const Search: FC<{ label: string; value: string | undefined }> = ({ label, value }) => (
  <form id="search" class="search" role="search" data-keep>
    <input type="search" name="q" value={value} aria-label={label} placeholder={label} />
    <button class="button small">Search</button>
  </form>
);
