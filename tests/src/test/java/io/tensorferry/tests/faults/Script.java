package io.tensorferry.tests.faults;

/** What one end does with its channel. */
enum Script {
  /** Returns each message. */
  ECHO,
  /** Has {@link Talker#EXCHANGED} messages echoed, checks them, and closes. */
  EXCHANGE,
  /** Keeps messages on their way to an echo, and checks them, until told to finish. */
  STREAM,
  /** Sends one large message, and closes without waiting. */
  SEND_AND_CLOSE
}
