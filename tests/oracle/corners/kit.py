class Kit:
    """A framework, with shorthands. Every weight starts at 1, and its gradient is 1 unless told otherwise."""

    def __init__(self, paddle):
        self.paddle, self.nn, self.amp, self.optim = paddle, paddle.nn, paddle.amp, paddle.optimizer
        self.debugging = paddle.amp.debugging
        self.L1, self.L2 = paddle.regularizer.L1Decay, paddle.regularizer.L2Decay

    def layer(self, **attr):
        attr = self.paddle.ParamAttr(initializer=self.nn.initializer.Constant(1.0), **attr)
        return self.nn.Linear(1, 1, attr, bias_attr=False)

    def weight(self, **attr):
        return self.layer(**attr).weight

    def full(self, value, dtype="float32"):
        return self.paddle.full([1, 1], value, dtype)

    def backward(self, *weights, grad=1.0, scaler=None):
        with self.amp.auto_cast(self.paddle.get_device() != "cpu"):
            loss = sum((each.astype("float32") * grad).sum() for each in weights)
        loss = scaler.scale(loss) if scaler else loss
        loss.backward()
        return loss

    def train(self, optimizer, *weights, steps=1, grad=1.0, scaler=None):
        """Return the weights' values after the steps."""
        for _ in range(steps):
            self.backward(*weights, grad=grad, scaler=scaler)
            if scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
            optimizer.clear_grad()
        return [each.astype("float32").item() for each in weights]

    def o2(self, kind="Adam", **options):
        """A float16 weight and its optimizer."""
        layer = self.layer()
        optimizer = getattr(self.optim, kind)(0.125, parameters=layer.parameters())
        self.amp.decorate(layer, optimizer, "O2", **options)
        return layer.weight, optimizer

    def scaled(self, scaler=None, grad=1.0):
        """A weight that has a scaled gradient, its optimizer, and the scaler."""
        weight, scaler = self.weight(), scaler or self.amp.GradScaler(init_loss_scaling=8.0)
        self.backward(weight, grad=grad, scaler=scaler)
        return weight, self.optim.SGD(0.125, [weight]), scaler

    def check(self, **options):
        """Turn the tensor checker on, on the CPU, where Paddle has its kernel."""
        self.paddle.set_device("cpu")
        self.debugging.enable_tensor_checker(self.debugging.TensorCheckerConfig(True, **options))

    @staticmethod
    def stops(function):
        """Whether the checker raises."""
        try:
            function()
        except RuntimeError:
            return True
        return False
