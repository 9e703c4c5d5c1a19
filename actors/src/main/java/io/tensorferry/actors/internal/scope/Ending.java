package io.tensorferry.actors.internal.scope;

import io.tensorferry.actors.CloseReason.Kind;

/** Why a channel ends. */
public record Ending(Kind kind, String cause) {}
