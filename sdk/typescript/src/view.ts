/** The base of a class whose instances have the fields of a record on the server. */
export const View = class {
  constructor(data: object) {
    show(this, data);
  }
} as new <Data extends object>(
  data: Data,
) => Readonly<Data>;

/** Replaces a view's fields. A field from a newer server hides no method. */
export function show<T extends object>(view: T, data: object): T {
  for (const name of Object.keys(view)) Reflect.deleteProperty(view, name);
  for (const [name, value] of Object.entries(data)) {
    if (!(name in view)) Reflect.set(view, name, value);
  }
  return view;
}
