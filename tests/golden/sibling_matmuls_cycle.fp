# One sibling's weights come from the other's result.
fuseplan 1
input x: f32[8, 8]
weight w: f32[8, 8]
a = matmul(x, w)
t = cumsum(a, 0)
y = matmul(x, t)
output y
