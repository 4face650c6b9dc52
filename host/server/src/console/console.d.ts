// The console's own types. Those of the API are in types.d.ts.

/** What names a pipeline. */
type Address = Pick<Status, "name" | "tenant">;

/** What names a record. */
type Place = Pick<TappedRecord, "topic" | "partition" | "offset">;

type Query = Record<string, string | number | boolean | string[] | null | undefined>;

type Child = Node | string | false | null | undefined;

/** A table's row. Its key says what it stands for. */
type Row = [key: string | number, ...cells: Child[]];

type Tone = "good" | "warn" | "bad" | "";

/** One look at a pipeline. */
type Point = { time: number; run: string; records: number | null; rate: number | null; lag: number | null };

/** How an action went. */
interface News {
  tone: Tone;
  text: string;
  /** What is left to say, given a later status. */
  review?(status: Status): News | null;
}

type Work = () => Promise<News | null>;

type Reporter = ReturnType<typeof import("./news.js").reporter>;

/** What a token may do to a pipeline as it stands. */
interface Abilities {
  seeRecords: boolean;
  seeHistory: boolean;
  seeFile: boolean;
  /** Pause, resume and unstick. */
  steer: boolean;
  redrive: boolean;
  rehearse: boolean;
  /** Deploy, swap and roll back. */
  change: boolean;
}

/** One page of the console. */
interface View {
  element: HTMLElement;
  /** Asks the server, and shows its answer. */
  refresh(identity: Identity): Promise<void>;
  turnTo?(tab: string): void;
}

/** What the page of a pipeline gives its panels. */
interface Page {
  address: Address;
  routes: ReturnType<typeof import("./api.js").routesOf>;
  /** Updates every panel with the last status. */
  redraw(): void;
  /** A reporter whose news each status reviews. */
  reporter(scope: HTMLElement): Reporter;
}

/** A part of a pipeline's page. What it takes from a status has the class `live`, which fades when that is old. */
interface Panel {
  element: HTMLElement;
  update?(status: Status, may: Abilities): void;
  /** Asks for what a status lacks, after each one while the panel can be seen. It shows its own failures. */
  load?(status: Status): Promise<void>;
}
