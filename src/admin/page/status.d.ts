// What page.js reads of /status and /history, for its type check. ../status.rs defines both.

interface Status {
  version: string;
  host: string;
  started_ms: number;
  now_ms: number;
  healthy: boolean;
  attention: string;
  concerns: { part: string; text: string }[];
  sources: Source[];
  channels: Channel[];
  sinks: Sink[];
}

interface Part {
  name: string;
  troubles: string[];
  notices: string[];
  recent_errors: { at_ms: number; message: string; times: number }[];
}

interface Flow extends Part {
  description: string;
  events: number;
  events_per_second: number;
  intake_per_second: number;
  rejected: Record<string, number>;
  recent_rejections: { at_ms: number; reason: string; detail: string; origin: string }[];
  plugin_counters: Record<string, Record<string, string>>;
}

interface Source extends Flow {
  channels: string[];
  optional_channels: string[];
  waits_for: string[];
  filtered: number;
  lag_events: number;
  files: number;
  files_waiting: number;
  files_set_aside: number;
  files_unresolved: number;
  failed_files: string[];
  files_followed: number;
  unread_bytes: number;
  lost_bytes: number;
  senders: Sender[];
}

interface Sender {
  name: string;
  address: string;
  connected: boolean;
  silent: boolean;
  last_contact_ms: number;
  events_per_second: number;
  lag_events: number;
  lag_seconds: number;
}

interface Channel extends Part {
  bytes: number;
  capacity_bytes: number;
  damage: number;
  full: boolean;
  dropped: number;
}

interface Sink extends Flow {
  channel: string;
  group: string | null;
  members: Member[];
  unreplayed: Unreplayed;
  late_events: number;
  possible_repeats: number;
  dropped_keys: Record<string, number>;
  new_columns: { name: string; type: string }[];
  rest_keys: { key: string; reason: string; values: number }[];
  lag_events: number;
  lag_seconds: number;
  objects: number;
  recent_objects: { at_ms: number; url: string; events: number; bytes: number }[];
}

interface Unreplayed {
  events: number;
  unstored_events: number;
  locations: string[];
  advice: string;
  command: string;
  reasons: Record<string, number>;
  origins: RejectedOrigin[];
}

interface RejectedOrigin {
  reason: string;
  host: string;
  source: string;
  file: string;
  events: number;
  line: number | null;
  detail: string;
}

interface Member {
  name: string;
  state: "in_use" | "standby" | "failing";
  error: string | null;
}

interface Series {
  role: string;
  name: string;
  points: [secondsAgo: number, rate: number, lag: number][];
}
