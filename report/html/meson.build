sources += files('data.c', 'html.c', 'prose.c')

# Each file becomes a C string in page_text.h.
page_texts = configuration_data()
foreach name : ['page.html', 'page.css', 'common.js', 'summary.js', 'roofline.js', 'graph.js',
                'table.js', 'details.js']
  text = import('fs').read(name)
  foreach escape : c_string_escapes
    text = text.replace(escape[0], escape[1])
  endforeach
  page_texts.set('FP_' + name.underscorify().to_upper(), '"' + text + '"')
endforeach

configure_file(output: 'page_text.h', configuration: page_texts)
