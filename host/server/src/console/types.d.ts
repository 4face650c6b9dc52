// The parts of the API's answers that the console reads. openapi.json describes them in full.

interface Identity {
  mode: "serve" | "run";
  admin: boolean;
  tenants: string[];
}

interface Address {
  name: string;
  tenant: string | null;
}

interface Status extends Address {
  state: string;
  error: string | null;
  restarts: number;
  guarantee: string | null;
  dead_letter: string | null;
  plugins: Versions[];
  live: Live | null;
}

interface Live {
  stalled: string | null;
  trouble: string | null;
  failing: string | null;
  lag: number | null;
  in_flight: Load;
  totals: Totals;
  partitions: Partition[];
  sinks: Sink[];
}

interface Load {
  records: number;
  bytes: number;
}

interface Totals {
  records_in: number;
  tuples_out: number;
  filtered: number;
  failed: number;
  given_up: number;
}

interface Partition {
  topic: string;
  partition: number;
  committed: number | null;
  commit_point: number;
  position: number;
  end: number | null;
  lag: number | null;
  in_flight: number;
  settled: { start: number; end: number }[];
  paused: boolean;
  stalled: boolean;
  blocker: Blocker | null;
}

interface Blocker {
  offset: number;
  waits_for: string;
  summary: string;
  waited_seconds: number;
  attempts: number;
  stage: string | null;
  error: string | null;
  explanation: string | null;
  retry_in_seconds: number | null;
  settled_behind: number;
}

interface Sink {
  name: string;
  outage: string | null;
  in_flight: number;
  waiting: number;
}

interface Versions {
  stage: string;
  current: Version;
  previous: Version | null;
  probation_until_ms: number | null;
  usage: { cpu_seconds: number; memory: number; traps: number };
}

interface Version {
  sha256: string | null;
  since_ms: number;
}

interface Rehearsal {
  records: number;
  same: number;
  changed: number;
  failing: number;
  fixed: number;
  live: Cost;
  candidate: Cost;
  samples: (Place & { live: Outcome; candidate: Outcome })[];
}

interface Cost {
  micros_per_record: number;
  memory: number;
}

interface Place {
  topic: string;
  partition: number;
  offset: number;
}

interface Outcome {
  tuples?: { stream: string; fields: Record<string, unknown> }[];
  error?: string;
}

interface Sample extends Place, Outcome {
  key: unknown;
  value: unknown;
}

interface LogLine {
  time: string;
  level: string;
  message: string;
}

type Child = Node | string | false | null | undefined;

/** One page of the console. */
interface View {
  element: HTMLElement;
  /** Asks the server, and shows its answer. */
  refresh(): Promise<void>;
}
