// The console's own types. Those of the API are in types.d.ts.

/** What names a pipeline. */
type Address = Pick<Status, "name" | "tenant">;

/** What names a record. */
type Place = Pick<TappedRecord, "topic" | "partition" | "offset">;

type Child = Node | string | false | null | undefined;

/** One page of the console. */
interface View {
  element: HTMLElement;
  /** Asks the server, and shows its answer. */
  refresh(): Promise<void>;
}
