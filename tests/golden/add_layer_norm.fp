fuseplan 1
input x: f32[4, 8]
input r: f32[4, 8]
weight w: f32[8]
weight b: f32[8]
weight c: f32[8]
a = add(x, c)
s = add(a, r)
y = layer_norm(s, w, b)
output y
