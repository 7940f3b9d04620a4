sources += files(
  'cost_data.c',
  'cost_diff.c',
  'cost_text.c',
  'csv.c',
  'json.c',
  'layout.c',
  'page.c',
  'samples.c',
  'spelling.c',
  'stream.c',
  'targets.c',
  'units.c',
)
