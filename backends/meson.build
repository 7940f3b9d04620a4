sources += files('cache.c')

# Each header that generated code runs on becomes a C string in runtime_text.h.
runtime_headers = {
  'cpu': ['compiler', 'launch', 'target', 'vectors', 'reductions', 'functions', 'halves',
          'matrices', 'streaming', 'quantised', 'convolutions', 'calls'],
  'cuda': ['elements', 'schedules', 'attention'],
  'onnxruntime': ['doubts', 'onnxruntime', 'fallback', 'loader'],
}
runtime_texts = configuration_data()
foreach backend, names : runtime_headers
  subdir(backend)
  foreach name : names
    text = import('fs').read(backend / 'runtime' / name + (backend == 'cuda' ? '.cuh' : '.h'))
    foreach escape : c_string_escapes
      text = text.replace(escape[0], escape[1])
    endforeach
    runtime_texts.set('FP_RUNTIME_' + name.to_upper(), '"' + text + '"')
  endforeach
endforeach

configure_file(output: 'runtime_text.h', configuration: runtime_texts)
