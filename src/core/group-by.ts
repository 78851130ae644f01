/** The groups are in the order of their first items. */
export function groupBy<Item, Name>(items: readonly Item[], nameOf: (item: Item) => Name): [Name, Item[]][] {
  const groups = new Map<Name, Item[]>();
  for (const item of items) {
    const name = nameOf(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return [...groups];
}
