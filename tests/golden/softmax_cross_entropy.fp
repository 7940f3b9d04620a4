fuseplan 1
input x: f32[8, 1000]
input t: i64[8]
l = log_softmax(x)
y = nll_loss(l, t, ignore_index=-100)
output y
