# The wide product saves more with its activation than with its siblings.
fuseplan 1
input x: f32[8, 4]
weight wa: f32[4, 256]
weight wb: f32[8, 4]
weight wc: f32[4, 8]
weight bias: f32[8]
a = matmul(x, wa)
y = relu(a)
b = fused_linear(x, wb, bias, trans_b=true)
c = matmul(x, wc)
output y, b, c
