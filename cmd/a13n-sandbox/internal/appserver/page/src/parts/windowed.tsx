import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** So many rows are kept beyond each edge, for the keyboard and for quick scrolling. */
const spare = 8;
/** Browsers lay out nothing much taller, so a longer list scrolls faster than its rows. */
const tallest = 8_000_000;

interface Props {
  label: string;
  /** Its style gives --row, the height of every row. */
  class: string;
  count: number;
  row: (index: number) => ComponentChildren;
  onShow?: (first: number, end: number) => void;
  /** Keeps the end in view, until the user scrolls away from it. */
  followsEnd?: boolean;
  /** The row that is in view at first. */
  start?: number;
}

/** A list of any length, of which only the rows in view exist. The arrow keys move between the links in its rows. */
export function Windowed({ label, class: kind, count, row, onShow, followsEnd, start = 0 }: Props) {
  const element = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const [{ top, height, rowHeight }, setView] = useState({ top: 0, height: 0, rowHeight: 0 });
  const measure = () => {
    const list = element.current;
    if (list) setView({ top: list.scrollTop, height: list.clientHeight, rowHeight: parseFloat(getComputedStyle(list).getPropertyValue("--row")) });
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    if (element.current) observer.observe(element.current);
    measure();
    return () => observer.disconnect();
  }, []);

  const whole = count * rowHeight;
  const laidOut = Math.min(whole, tallest);
  const offset = whole > laidOut ? (top * (whole - height)) / (laidOut - height) : top;
  const end = rowHeight ? Math.min(count, Math.ceil((offset + height) / rowHeight) + spare) : 0;
  const first = rowHeight ? Math.min(end, Math.max(0, Math.floor(offset / rowHeight) - spare)) : 0;

  useLayoutEffect(() => onShow?.(first, end), [first, end]);
  useLayoutEffect(() => {
    if ((start + 1) * rowHeight > height) element.current?.scrollTo({ top: start * rowHeight - height / 2 });
  }, [rowHeight > 0]);
  useLayoutEffect(() => {
    if (followsEnd && isAtEnd.current) element.current?.scrollTo({ top: laidOut });
  }, [followsEnd, laidOut, height]);

  const scrolled = ({ currentTarget: list }: { currentTarget: HTMLElement }) => {
    isAtEnd.current = list.scrollHeight - list.scrollTop - list.clientHeight < rowHeight;
    measure();
  };
  return (
    <div ref={element} class={`windowed ${kind}`} role="group" aria-label={label} tabIndex={0} onScroll={scrolled} onKeyDown={moveFocus}>
      <div style={{ height: `${laidOut}px` }}>
        <div class="rows" role="list" style={{ top: `${top - offset + first * rowHeight}px` }}>
          {Array.from({ length: end - first }, (_, i) => (
            <div key={first + i} role="listitem" aria-posinset={first + i + 1} aria-setsize={count}>
              {row(first + i)}
            </div>
          ))}
        </div>
      </div>
    </div>
  );
}

function moveFocus(event: KeyboardEvent): void {
  const from = (event.target as Element).closest("[role=listitem]");
  const to = { ArrowDown: from?.nextElementSibling, ArrowUp: from?.previousElementSibling }[event.key]?.querySelector("a");
  if (!to) return;
  event.preventDefault();
  to.focus({ preventScroll: true });
  to.scrollIntoView({ block: "nearest" });
}
