sources += files(
  'cell.c',
  'compose.c',
  'fields.c',
  'hardware.c',
  'merge.c',
  'ort_trace.c',
  'profile.c',
  'profile_json.c',
  'refine.c',
  'samples.c',
  'telemetry.c',
  'trend.c',
)
