"""Each family as a NumPy loop over one sequence, written from the equations alone.

`w` maps a parameter's name to its array, and `x` is (time, features).
"""

import numpy as np
from scipy.stats import norm


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def activation(s):
    return sigmoid if s["style"] == "paper" else np.tanh


def affine(w, name, a):
    return w[f"{name}.weight"] @ a + w.get(f"{name}.bias", 0)


def mlp(w, name, a, hidden_layers, s):
    for i in range(hidden_layers):
        a = activation(s)(affine(w, f"{name}.layers.{i}", a))
    a = affine(w, f"{name}.layers.{hidden_layers}", a)
    return sigmoid(a) if s["style"] == "paper" else a


def deepset(w, name, x, s):
    phi = [mlp(w, f"{name}.phi", token, s["encoder_layers"], s) for token in x]
    return [sum(phi[: t + 1]) for t in range(len(x))]


def recurrence(w, name, x, sigma):
    Lambda, B = w[f"{name}.Lambda.weight"], w[f"{name}.B.weight"]
    h, states = np.zeros(len(Lambda)), []
    for token in x:
        h = sigma(Lambda @ h + B @ token)
        states.append(h)
    return states


def ssm(w, name, x, s):
    return recurrence(w, name, x, lambda a: a)


def rnn(w, name, x, s):
    return recurrence(w, name, x, activation(s))


def lstm(w, name, x, s):
    U = w[f"{name}.U.weight"]
    h, c, states = np.zeros(U.shape[1]), 0, []
    for token in x:
        i, f, o, g = (affine(w, f"{name}.W", token) + U @ h).reshape(-1, 4).T
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return states


def selective(w, name, x, s):
    h, states = 0, []
    for token in x:
        a = affine(w, f"{name}.A", token)
        eigenvalues = np.clip(a, -1, 1) if s["eigenvalues"] == "signed" else np.clip(a + 0.5, 0, 1)
        h = eigenvalues * h + affine(w, f"{name}.B", token)
        states.append(h)
    return states


def gru(w, name, x, s):
    U = w[f"{name}.U.weight"]
    h, states = np.zeros(U.shape[1]), []
    for token in x:
        (Wr, Wz, Wn), (Ur, Uz, Un) = (
            y.reshape(-1, 3).T for y in (affine(w, f"{name}.W", token), U @ h)
        )
        z = sigmoid(Wz + Uz)
        h = z * h + (1 - z) * np.tanh(Wn + sigmoid(Wr + Ur) * Un)
        states.append(h)
    return states


def silu(a):
    return a * sigmoid(a)


def convolved(w, linear, convolution, x):
    """SiLU of a projection, after a causal convolution if the model has one."""
    a = [affine(w, linear, token) for token in x]
    taps, bias = w.get(f"{convolution}.weight", [1]), w.get(f"{convolution}.bias", 0)
    return [
        silu(sum(tap * a[t - lag] for lag, tap in enumerate(taps) if lag <= t) + bias)
        for t in range(len(x))
    ]


def mamba(w, name, x, s):
    A = -np.exp(w[f"{name}.log_rate"]).T
    h, states = np.zeros_like(A), []
    for token, u in zip(x, convolved(w, f"{name}.u", f"{name}.convolve", x), strict=True):
        B, C = affine(w, f"{name}.B", u), affine(w, f"{name}.C", u)
        narrow = w[f"{name}.bottleneck.weight"] @ u if s["form"] == "published" else u
        delta = np.logaddexp(0, affine(w, f"{name}.step", narrow) + w[f"{name}.step_bias"])
        for c in range(len(u)):
            decay = np.exp(delta[c] * A[c])
            decay = 2 * decay - 1 if s["eigenvalues"] == "signed" else decay
            h[c] = decay * h[c] + delta[c] * B * u[c]
        states.append((h @ C + w[f"{name}.D"] * u) * silu(affine(w, f"{name}.z", token)))
    return states


def deltanet(w, name, x, s):
    """S maps keys to values, as in the paper: S ← S α (I - β k kᵀ) + β v kᵀ, and o = S q."""

    def unit(a):
        return a / np.sqrt(a @ a + 1e-6)

    heads, d, published = s["heads"], s["state_dim"] // s["heads"], s["form"] == "published"
    q, k, v = (
        np.reshape(convolved(w, f"{name}.{m}.0", f"{name}.{m}.1", x), (len(x), -1, heads, size))
        for m, size in zip("qkv", (d, d, 2 * d if published else d), strict=True)
    )
    S, states = np.zeros((heads, v.shape[3], d)), []
    for t, token in enumerate(x):
        betas = sigmoid(affine(w, f"{name}.beta", token)).reshape(-1, heads)
        betas *= 2 if s["eigenvalues"] == "signed" else 1
        alphas = np.ones(heads)
        if s["gated"] and published:
            A, b = np.exp(w[f"{name}.log_decay.log_rate"]), w[f"{name}.log_decay.step_bias"]
            alphas = np.exp(-A * np.logaddexp(0, affine(w, f"{name}.gate", token) + b))
        elif s["gated"]:
            alphas = sigmoid(affine(w, f"{name}.gate", token) + 5)
        for i in range(heads):
            S[i] *= alphas[i]
            for step in range(s["householder"]):
                key, beta = unit(k[t, step, i]), betas[step, i]
                S[i] = S[i] @ (np.eye(d) - beta * np.outer(key, key))
                S[i] += beta * np.outer(v[t, step, i], key)
        o = np.array([S[i] @ unit(q[t, 0, i]) for i in range(heads)])
        if published:
            o = normed(w, f"{name}.norm", o / np.sqrt(d), rms=True)
            states.append(o.flatten() * silu(affine(w, f"{name}.z", token)))
        else:
            states.append(np.concatenate([unit(head) * np.sqrt(d) for head in o]))
    return states


def slopes(heads, kind):
    def geometric(n):
        return [2 ** (-8 * h / n) for h in range(1, n + 1)]

    below = heads if kind == "geometric" else 2 ** int(np.log2(heads))
    return (geometric(below) + geometric(2 * below)[::2])[:heads]


def rotated(z, t):
    half = len(z) // 2
    turned = (z[:half] + 1j * z[half:]) * np.exp(1j * t / 10_000 ** (np.arange(half) / half))
    return np.concatenate([turned.real, turned.imag])


def marked(w, name, x, s):
    """The tokens with their positions added. `s["places"]` gives those, if they were drawn."""
    places = np.array(s.get("places", range(len(x))))
    if s.get("positions") == "learned":
        return x + w[f"{name}.positions.table.weight"][places]
    if s.get("positions") in ("absolute", "randomized"):
        phases = places[:, None] / 10_000 ** (np.arange(8) / 8)
        p = np.hstack([np.sin(phases), np.cos(phases)])
        x = x + (p / np.linalg.norm(p, axis=1, keepdims=True)) @ w[f"{name}.positions.P.weight"].T
    return x


def transformer(w, name, x, s):
    q, k, v = ([np.split(affine(w, f"{name}.{m}", a), s["heads"]) for a in x] for m in "qkv")
    g = {
        "sigmoid": sigmoid,
        "relu": lambda a: np.maximum(a, 0),
        "relu2": lambda a: np.maximum(a, 0) ** 2,
        "linear": lambda a: a,
    }
    states = []
    for t in range(len(x)):
        heads = []
        for head in range(s["heads"]):
            seen = [j for j in range(t + 1) if t - j < (s["window"] or np.inf)]
            if head < s.get("masked_heads", 0):
                seen = seen[-(head + 1) :]
            scores = []
            for j in seen:
                query, key = q[t][head], k[j][head]
                if s["positions"] == "rotary":
                    query, key = rotated(query, t), rotated(key, j)
                scores.append(query @ key / np.sqrt(len(key)))
                if s["log_scaling"]:
                    scores[-1] *= np.log(t + 1)
                if s["positions"] == "forgetting":
                    gates = (
                        sigmoid(affine(w, f"{name}.positions.gate", a)) for a in x[j + 1 : t + 1]
                    )
                    scores[-1] += sum(np.log(f[head]) for f in gates)
                if s["positions"] == "relative":
                    scores[-1] += w[f"{name}.positions.b"][head, t - j]
                if s["positions"] == "alibi":
                    scores[-1] -= slopes(s["heads"], s["slopes"])[head] * (t - j)
            if s["attention"] == "softmax":
                a = np.exp(scores) / np.exp(scores).sum()
            else:
                a = g[s["attention"]](np.array(scores)) / (t + 1)
            heads.append(sum(weight * v[j][head] for weight, j in zip(a, seen, strict=True)))
        states.append(np.concatenate(heads))
    return states


def block_settings(s, block):
    """The settings of one block: the mixers take turns, and each has only its own options."""
    names = s["family"].split("+")
    s = s | {"family": (family := names[block % len(names)])}
    s["published"] = family in ("mamba", "deltanet") and s["form"] == "published"
    if family == "mamba" and s.get("mamba_mlp") is False:
        s["hidden_layers"] = 0
    if s.get("eigenvalues") == "usual":
        s["eigenvalues"] = "positive" if family == "mamba" or s["published"] else "signed"
    return s


def normed(w, name, x, rms):
    if rms:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w[f"{name}.gain"]
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w[f"{name}.gain"] + w[f"{name}.bias"]


def residual(w, x, s):
    def each(name, rows):
        return np.array([affine(w, name, row) for row in rows])

    tied = x.ndim == 1
    x = marked(w, "blocks.0.mixer", w["embedding.weight"][x] if tied else each("embedding", x), s)
    for block in range(s["blocks"]):
        name, own = f"blocks.{block}", block_settings(s, block)
        rms = own["published"]
        mixed = globals()[own["family"]](w, f"{name}.mixer", normed(w, f"{name}.norm", x, rms), own)
        x = x + each(f"{name}.project", mixed)
        if layers := own["hidden_layers"]:
            a = normed(w, f"{name}.mlp.norm", x, rms)
            for i in range(layers):
                a = each(f"{name}.mlp.layers.{i}", a)
                a = a * norm.cdf(a)
            x = x + each(f"{name}.mlp.layers.{layers}", a)
    h = normed(w, "norm", x, rms)
    return h @ w["embedding.weight"].T if tied else each("head", h), h


def model(w, x, s):
    """The outputs and the last hidden states, for the model settings `s`.

    Integer tokens are (time,), and `s["vocabulary"]` counts them.
    """
    if x.ndim == 2 and s["style"] == "balanced":
        x = x - 0.5
    if s["backbone"] == "residual":
        return residual(w, x, s)
    x = np.eye(s["vocabulary"])[x] if x.ndim == 1 else x
    for block in range(s["blocks"]):
        x = marked(w, f"mixers.{block}", x, s)
        own = block_settings(s, block)
        h = np.array(globals()[own["family"]](w, f"mixers.{block}", x, own))
        x = np.array([mlp(w, f"rho.{block}", state, s["hidden_layers"], s) for state in h])
    return x, h
