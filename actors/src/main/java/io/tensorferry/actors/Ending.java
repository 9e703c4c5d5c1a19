package io.tensorferry.actors;

import io.tensorferry.actors.CloseReason.Kind;

/** Why a channel ends. */
record Ending(Kind kind, String cause) {}
