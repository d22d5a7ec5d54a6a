const paths = {
  alert: "M8 2.25l6.25 11H1.75zM8 6.5v3M8 11.25v.01",
  box: "M8 1.75l5.5 3v6.5l-5.5 3-5.5-3v-6.5zM2.5 4.75l5.5 3 5.5-3M8 7.75v6.5",
  check: "M3 8.5l3.25 3.25L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  download: "M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M2.75 13.25h10.5",
  external: "M9.5 2.75h3.75V6.5M13 3L7.5 8.5M11.25 9.5v3.75h-8.5v-8.5H6.5",
  file: "M3.75 1.75h5.5l3 3v9.5h-8.5zM9 2v3h3",
  folder: "M1.75 3.25h4.5l1.5 1.5h6.5v8h-12.5z",
  globe: "M8 1.75a6.25 6.25 0 100 12.5 6.25 6.25 0 000-12.5zM2 8h12M8 2c-3.25 3-3.25 9 0 12M8 2c3.25 3 3.25 9 0 12",
  info: "M8 1.75a6.25 6.25 0 100 12.5 6.25 6.25 0 000-12.5zM8 7.5V11M8 5v.01",
  key: "M5 8a3 3 0 100 6 3 3 0 000-6zM7.25 8.75L13.5 2.5M11.25 4.75l2 2",
  link: "M6.5 9.5l3-3M7 4.5l1.25-1.25a3.18 3.18 0 014.5 4.5L11.5 9M9 11.5l-1.25 1.25a3.18 3.18 0 01-4.5-4.5L4.5 7",
  plus: "M8 3v10M3 8h10",
  shield: "M8 1.75l5.25 2v4c0 3-2 5.25-5.25 6.5C4.75 13 2.75 10.75 2.75 7.75v-4z",
  theme: "M8 1.75a6.25 6.25 0 100 12.5 6.25 6.25 0 000-12.5zM8 4.75a3.25 3.25 0 010 6.5zM9.25 6.5v3",
  undo: "M5.5 3L2.5 6l3 3M2.75 6h7a3.5 3.5 0 010 7H6.5",
  upload: "M8 11V3M4.75 6L8 2.75 11.25 6M2.75 13.25h10.5",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}
