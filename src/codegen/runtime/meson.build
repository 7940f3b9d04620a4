# Each header becomes a C string in runtime_text.h. A generated library has them in this order.
runtime_texts = configuration_data()
foreach name : [
  'compiler',
  'launch',
  'target',
  'vectors',
  'folds',
  'functions',
  'matrices',
  'calls',
  'onnxruntime',
  'loader',
  'doubts',
  'fallback',
]
  text = import('fs').read(name + '.h')
  foreach escape : c_string_escapes
    text = text.replace(escape[0], escape[1])
  endforeach
  runtime_texts.set('FP_RUNTIME_' + name.to_upper(), '"' + text + '"')
endforeach

configure_file(output: 'runtime_text.h', configuration: runtime_texts)
