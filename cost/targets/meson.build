# Each name is a file, <name>.json, that becomes a C string in builtin.h.
builtin_targets = ''
foreach name : [
  'cpu',
  'h100',
  'onnx',
  'ort',
  'torch',
]
  text = import('fs').read(name + '.json')
  foreach escape : c_string_escapes
    text = text.replace(escape[0], escape[1])
  endforeach
  builtin_targets += '{"' + name + '", "' + text + '"}, '
endforeach

configure_file(output: 'builtin.h', configuration: {'FP_BUILTIN_TARGETS': builtin_targets})
