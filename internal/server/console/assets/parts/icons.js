import { h } from '../lib/dom.js';

// Strokes on a grid of 16 by 16.
const paths = {
  space: 'M8 1.5 14 4.75v6.5L8 14.5l-6-3.25v-6.5ZM2 4.75 8 8l6-3.25M8 8v6.5',
  shell: 'm3 4.5 3.5 3.5L3 11.5M8.5 12H13',
  code: 'M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9 3 7 13',
  file: 'M3.5 1.5h6l3 3v10h-9ZM9.5 1.5v3h3',
  directory: 'M1.5 3H6l1.5 2h7v8h-13Z',
  symlink: 'M3 13v-2a5 5 0 0 1 5-5h5M10 3l3 3-3 3',
  message: 'M2 3h12v8H7l-3 3v-3H2Z',
  shield: 'M8 1.5 13.5 3.5V8c0 3-2.3 5.3-5.5 6.5C4.8 13.3 2.5 11 2.5 8V3.5ZM8 5v3.5M8 10.75v.01',
  task: 'M2.5 2.5h11v11h-11ZM5.5 8.25l1.75 1.75 3.25-4',
  desktop: 'M1.5 2.5h13v8.5h-13ZM5.5 14h5M8 11v3',
  outside: 'M7 3H3v10h10V9M10 2.5h3.5V6M13.5 2.5l-6 6',
  upload: 'M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3',
  download: 'M8 2.5v8M5 7.5l3 3 3-3M2.5 10.5v3h11v-3',
  trash: 'M2.5 4h11M6 4V2h4v2M4 4l.5 10h7L12 4',
  copy: 'M5.5 5.5H14V14H5.5ZM10.5 3V2H2v8.5h1',
  plus: 'M8 3v10M3 8h10',
  close: 'm4 4 8 8M12 4l-8 8',
  list: 'M2.5 4h11M2.5 8h11M2.5 12h7',
};

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, h('path', { d: paths[name] }));
}
