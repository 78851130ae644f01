// The heat map: moving by keyboard, opening a partition in place, and picking partitions to load.
import { refresh } from './live.js';

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const main = document.querySelector('main');
const picked = new Set();
let anchor;

const cells = () => [...main.querySelectorAll('#map a')];
const cellOf = (event) => event.target.closest('#map a');
const keyOf = (cell) => new URLSearchParams(cell.search).get('key');

/** The next cell in a direction, past any blanks. */
function neighbour(cell, [down, right]) {
  const rows = [...main.querySelectorAll('#map tbody tr')];
  let row = rows.indexOf(cell.closest('tr'));
  let column = cell.parentElement.cellIndex;
  for (let place; (place = rows[(row += down)]?.cells[(column += right)]);) {
    if (place.firstElementChild) return place.firstElementChild;
  }
}

function pick(cell, toAnchor) {
  const key = keyOf(cell);
  if (toAnchor && anchor) {
    // Keys sort in the order of time.
    const [from, to] = [anchor, key].sort();
    for (const other of cells().map(keyOf)) if (from <= other && other <= to) picked.add(other);
  } else if (!picked.delete(key)) {
    picked.add(key);
  }
  anchor = key;
  showPicked();
}

function showPicked() {
  for (const cell of cells()) cell.parentElement.ariaSelected = picked.has(keyOf(cell)) ? 'true' : null;
  const button = main.querySelector('#map-load');
  button.form.elements.keys.value = [...picked].sort().join(' ');
  button.textContent = `Load ${picked.size.toLocaleString('en-US')} picked…`;
  button.hidden = picked.size === 0;
}

main.addEventListener('click', async (event) => {
  const cell = cellOf(event);
  if (!cell) return;
  event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.shiftKey) return pick(cell, event.shiftKey);
  anchor = keyOf(cell);
  history.replaceState(null, '', cell.href);
  await refresh();
  // In a narrow window the panel is below the map.
  if (event.detail > 0) main.querySelector('#partition header')?.scrollIntoView({ block: 'nearest' });
});

main.addEventListener('keydown', (event) => {
  const cell = cellOf(event);
  if (!cell || event.altKey || event.metaKey) return;
  const row = [...cell.closest('tr').querySelectorAll('a')];
  if (event.key in MOVES) neighbour(cell, MOVES[event.key])?.focus();
  else if (event.key === 'Home' || event.key === 'End') row.at(event.key === 'Home' ? 0 : -1).focus();
  else if (event.key === ' ') pick(cell, event.shiftKey);
  else if (event.key === 'Escape') {
    picked.clear();
    showPicked();
  } else return;
  event.preventDefault();
});

main.addEventListener('focusin', (event) => {
  const cell = cellOf(event);
  if (!cell) return;
  for (const stop of main.querySelectorAll('#map a[tabindex="0"]')) stop.tabIndex = -1;
  cell.tabIndex = 0;
});

for (const type of ['focusin', 'pointerover']) {
  main.addEventListener(type, (event) => {
    const readout = main.querySelector('#map-readout');
    if (readout && (cellOf(event) || !event.target.closest('#map')))
      readout.textContent = cellOf(event)?.title ?? '';
  });
}

main.addEventListener('refreshed', () => picked.size > 0 && showPicked());

// In a narrow window the map scrolls sideways. It starts where the open or the newest partition shows.
const stop = main.querySelector('#map a[tabindex="0"]');
stop?.closest('#map').scrollBy(stop.getBoundingClientRect().left - innerWidth / 2, 0);
