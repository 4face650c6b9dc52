// The JSON of the API, which /v1/openapi.json explains. This file is generated from the server's Rust types, by:
//     SPOUT_REGENERATE=1 cargo test --release --lib console_types

type Action =
  | "deploy"
  | "swap"
  | "rollback"
  | "failed-probation"
  | "overtaken"
  | "import"
  | "remove"
  | "pause"
  | "resume"
  | "seek"
  | "unstick"
  | "redrive"
  | "tap"
  | "rehearse"
  | "read"
  | "unknown";

type Behind = {
  server: string;
  why: string;
};

type Blocker = {
  offset: number;
  waits_for: Wait;
  sink: string | null;
  summary: string;
  waited_seconds: number;
  attempts: number;
  stage: string | null;
  error: string | null;
  explanation: string | null;
  retry_in_seconds: number | null;
  settled_behind: number;
};

type Broker = {
  round_trip_seconds: number | null;
  requests: number;
};

type ChangeKind = "started" | "restarted" | "swapped" | "unchanged" | "removed" | "paused" | "resumed";

type Changed = {
  name: string;
  tenant: string | null;
  change: ChangeKind;
  revision?: number;
  difference?: string;
  pinned?: string[];
  servers?: string[];
  behind?: Behind[];
  stage?: string;
  sha256?: string;
  warnings?: string[];
};

type Client = {
  name: string;
  queued: Load;
  brokers: Record<string, Broker>;
};

type Cost = {
  sha256: string | null;
  micros_per_record: number;
  memory: number;
};

type DeadLetters = {
  topic: string;
  overview: LetterOverview | null;
  letters: Letter[];
  next: string | null;
  has_state: boolean;
  redrive_warnings: string[];
};

type Deploy = {
  pipeline: string;
  files?: Record<string, string>;
  stored?: Record<string, string>;
};

type DeployedFile = {
  revision: number;
  pipeline: string;
  files: Record<string, string>;
  swaps: Record<string, SwappedStage>;
};

type Difference = {
  topic: string;
  partition: number;
  offset: number;
  live: ShownOutcome;
  candidate: ShownOutcome;
};

type Failure = {
  error: string;
};

type FleetServer = {
  name: string;
  version: string;
  state: ServerState;
  is_this: boolean;
};

type FleetStatus = {
  id: string | null;
  servers: FleetServer[];
  trouble: string | null;
};

type HistoryEntry = {
  id: string;
  time: string;
  who: string;
  server: string | null;
  action: Action;
  revision: number | null;
  sha256: string | null;
  summary: string;
  difference: string | null;
  pinned?: string[];
};

type Identity = {
  mode: Mode;
  admin: boolean;
  name: string;
  role: Role;
  tenants: string[];
};

type Letter = {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number | null;
  key: unknown;
  value: unknown;
  headers: [string, unknown][];
  pipeline: string;
  stage: string;
  plugin: string | null;
  attempts: number;
  error: string;
  explanation?: string;
  payload: boolean;
  redriven: boolean;
};

type LetterExample = {
  topic: string;
  partition: number;
  offset: number;
};

type LetterGroup = {
  heading: string;
  count: number;
  awaiting: number;
  examples: LetterExample[];
};

type LetterOverview = {
  groups: LetterGroup[];
  total: number;
  awaiting: number;
  others: number;
  unreadable: number;
};

type Live = {
  stalled: string | null;
  trouble: string | null;
  failing: string | null;
  lag: number | null;
  in_flight: Load;
  max_in_flight: Load;
  totals: Totals;
  partitions: Partition[];
  all_partitions: number;
  sinks: Sink[];
  clients: Client[];
  state: StateStorage | null;
  lookups: Lookup[];
};

type Load = {
  records: number;
  bytes: number;
};

type LogLine = {
  seq: number;
  time: string;
  level: string;
  message: string;
  server?: string;
};

type LogPage = {
  lines: LogLine[];
  next: number;
  log: string;
};

type Lookup = {
  stage: string;
  source: string;
  trouble: string | null;
  loading: boolean;
  load_lag: number | null;
  rows: number | null;
  requests: number;
  cache_hits: number;
};

type Mode = "serve" | "run";

type Omitted = {
  omitted_bytes: number;
};

type OnSeek = "keep" | "clear";

type Outcome = {
  tuples: Tuple[];
  error?: string;
};

type Partition = {
  topic: string;
  partition: number;
  committed: number | null;
  commit_point: number;
  position: number;
  end: number | null;
  lag: number | null;
  in_flight: number;
  settled: Range_of_int64[];
  commits: number;
  paused: boolean;
  leaving: boolean;
  stalled: boolean;
  blocker: Blocker | null;
  state: PartitionState | null;
  server: string | null;
};

type PartitionState = {
  keys: number;
  bytes: number;
  restoring: boolean;
  restore_lag: number | null;
};

type Phase = "starting" | "running" | "paused" | "stopping" | "restarting" | "finished" | "stopped";

type PipelineHistory = {
  entries: HistoryEntry[];
  kept: number[];
};

type PipelineList = {
  pipelines: Status[];
};

type Range_of_int64 = {
  start: number;
  end: number;
};

type Redrive = {
  skip_superseded?: boolean;
  state?: RedriveState | null;
};

type RedriveState = "empty";

type Redriven = {
  error: string | null;
  delivered: number;
  failed: number;
  gone: number;
  superseded: number;
  others: number;
  unreadable: number;
  warnings: string[];
};

type Rehearsal = {
  stage: string;
  records: number;
  same: number;
  changed: number;
  failing: number;
  fixed: number;
  missed: number;
  live: Cost;
  candidate: Cost;
  samples: Difference[];
};

type Remedy = "retry" | "skip" | "dead-letter";

type Role = "viewer" | "operator" | "deployer";

type Samples = {
  samples: TappedRecord[];
};

type Seek = {
  position: string;
  topic?: string | null;
  partition?: number | null;
  state?: OnSeek | null;
};

type ServerState = "live" | "stopping" | "silent";

type ServerStatus = {
  name: string;
  state: string;
  revision: number | null;
  error: string | null;
  lag: number | null;
  partitions: number;
};

type ShownOutcome = Outcome | Omitted;

type Sink = {
  name: string;
  outage: string | null;
  last_refusal: string | null;
  in_flight: number;
  waiting: number;
};

type Sought = {
  offsets: Record<string, Record<string, number>>;
  warnings?: string[];
};

type StageKind = "transformer" | "provider";

type StageUsage = {
  cpu_seconds: number;
  memory: number;
  instances: number;
  traps: number;
};

type StateEntries = {
  entries: StateEntry[];
  more: boolean;
  partitions: number;
  restoring: number;
};

type StateEntry = {
  topic: string;
  partition: number;
  stage: string;
  key: unknown;
  value: unknown;
  expires_ms: number | null;
};

type StateStorage = {
  changelog: string | null;
  disk_bytes: number;
};

type Status = {
  name: string;
  tenant: string | null;
  state: Phase;
  error: string | null;
  restarts: number;
  revision: number | null;
  previous_revision: number | null;
  paused: boolean;
  watched: boolean;
  samples: boolean | null;
  servers: ServerStatus[];
  group: string | null;
  guarantee: string | null;
  dead_letter: string | null;
  plugins: Versions[];
  live: Live | null;
};

type StoredFile = {
  stored: boolean;
};

type SwappedStage = {
  plugin: string;
  settings: Record<string, string>;
};

type TappedRecord = {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number | null;
  key: unknown;
  value: unknown;
  headers: [string, unknown][];
  tuples: Tuple[];
  error?: string;
};

type Totals = {
  records_in: number;
  tuples_out: number;
  filtered: number;
  failed: number;
  given_up: number;
  given_up_in_a_row: number;
  abandoned: number;
  failed_commits: number;
  data_losses: number;
  assignments: number;
  revocations: number;
  lost_assignments: number;
};

type Tuple = {
  stream: string;
  fields: Record<string, unknown>;
  headers: [string, unknown][];
  route?: string;
  partition?: number;
  timestamp?: number;
};

type Unstick = {
  topic: string;
  partition: number;
  remedy: Remedy;
  offset?: number | null;
};

type Unstuck = {
  offset: number;
  waits_for: Wait;
  sink: string | null;
  summary: string;
  waited_seconds: number;
  attempts: number;
  stage: string | null;
  error: string | null;
  explanation: string | null;
  retry_in_seconds: number | null;
  settled_behind: number;
  committed: boolean;
  paused: boolean;
};

type Version = {
  sha256: string | null;
  since_ms: number;
  first_offsets: Record<string, Record<string, number>>;
};

type Versions = {
  stage: string;
  kind: StageKind;
  current: Version;
  previous: Version | null;
  probation_until_ms: number | null;
  usage: StageUsage;
};

type Wait =
  | "plugin"
  | "back-off"
  | "hold"
  | "operator"
  | "commit"
  | "room"
  | "verdict"
  | "outage"
  | "dead-letter"
  | "paused"
  | "unknown";
