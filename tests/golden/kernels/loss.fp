fuseplan 1
input x: f32[batch, 1000]
input labels: i64[batch]
l = log_softmax(x)
y = nll_loss(l, labels)
output y
