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
    return w[f"{name}.weight"] @ a + w[f"{name}.bias"]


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
    taps = w.get(f"{convolution}.weight", [1])
    return [
        silu(sum(tap * a[t - lag] for lag, tap in enumerate(taps) if lag <= t))
        for t in range(len(x))
    ]


def mamba(w, name, x, s):
    A = -np.exp(w[f"{name}.log_rate"]).T
    h, states = np.zeros_like(A), []
    for token, u in zip(x, convolved(w, f"{name}.u", f"{name}.convolve", x), strict=True):
        B, C = affine(w, f"{name}.B", u), affine(w, f"{name}.C", u)
        delta = np.logaddexp(0, affine(w, f"{name}.step", u) + w[f"{name}.step_bias"])
        for c in range(len(u)):
            decay = np.exp(delta[c] * A[c])
            decay = 2 * decay - 1 if s["eigenvalues"] == "signed" else decay
            h[c] = decay * h[c] + delta[c] * B * u[c]
        states.append((h @ C + w[f"{name}.D"] * u) * silu(affine(w, f"{name}.z", token)))
    return states


def deltanet(w, name, x, s):
    def unit(a):
        return a / np.sqrt(a @ a + 1e-6)

    heads, d = s["heads"], s["state_dim"] // s["heads"]
    q, k, v = (
        np.reshape(convolved(w, f"{name}.{m}.0", f"{name}.{m}.1", x), (len(x), -1, heads, d))
        for m in "qkv"
    )
    S, states = np.zeros((heads, d, d)), []
    for t, token in enumerate(x):
        betas = sigmoid(affine(w, f"{name}.beta", token)).reshape(-1, heads)
        betas *= 2 if s["eigenvalues"] == "signed" else 1
        for i in range(heads):
            if s["gated"]:
                S[i] *= sigmoid(affine(w, f"{name}.gate", token)[i] + 5)
            for step in range(s["householder"]):
                key, beta = unit(k[t, step, i]), betas[step, i]
                S[i] = (np.eye(d) - beta * np.outer(key, key)) @ S[i]
                S[i] += beta * np.outer(key, v[t, step, i])
        outputs = [unit(S[i].T @ unit(q[t, 0, i])) * np.sqrt(d) for i in range(heads)]
        states.append(np.concatenate(outputs))
    return states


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
            seen = [j for j in range(t + 1) if t - j < s.get("window", np.inf)]
            if head < s.get("masked_heads", 0):
                seen = seen[-(head + 1) :]
            scores = []
            for j in seen:
                query, key = q[t][head], k[j][head]
                if s["positions"] == "rotary":
                    query, key = rotated(query, t), rotated(key, j)
                scores.append(query @ key / np.sqrt(len(key)))
                if s["positions"] == "relative":
                    scores[-1] += w[f"{name}.positions.b"][head, t - j]
                if s["positions"] == "alibi":
                    scores[-1] -= 2 ** (-8 * (head + 1) / s["heads"]) * (t - j)
            if s["attention"] == "softmax":
                a = np.exp(scores) / np.exp(scores).sum()
            else:
                a = g[s["attention"]](np.array(scores)) / (t + 1)
            heads.append(sum(weight * v[j][head] for weight, j in zip(a, seen, strict=True)))
        states.append(np.concatenate(heads))
    return states


def normed(w, name, x):
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w[f"{name}.gain"] + w[f"{name}.bias"]


def residual(w, x, s):
    def each(name, rows):
        return np.array([affine(w, name, row) for row in rows])

    tied = x.ndim == 1
    x = marked(w, "blocks.0.mixer", w["embedding.weight"][x] if tied else each("embedding", x), s)
    for name in (f"blocks.{block}" for block in range(s["blocks"])):
        mixed = globals()[s["family"]](w, f"{name}.mixer", normed(w, f"{name}.norm", x), s)
        x = x + each(f"{name}.project", mixed)
        if layers := s["hidden_layers"]:
            a = normed(w, f"{name}.mlp.norm", x)
            for i in range(layers):
                a = each(f"{name}.mlp.layers.{i}", a)
                a = a * norm.cdf(a)
            x = x + each(f"{name}.mlp.layers.{layers}", a)
    h = normed(w, "norm", x)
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
        h = np.array(globals()[s["family"]](w, f"mixers.{block}", x, s))
        x = np.array([mlp(w, f"rho.{block}", state, s["hidden_layers"], s) for state in h])
    return x, h
