fuseplan 1
input x: f32[4, 8]
input mask: f32[8]
c = mul(x, f32(0.25))
m = add(c, mask)
y = softmax(m)
output y
