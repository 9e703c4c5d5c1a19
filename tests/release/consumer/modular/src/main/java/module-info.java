module modular {
  requires akka.actor;
  requires akka.actor.typed;
  requires io.tensorferry.actors;
  requires io.tensorferry.cli;
  requires io.tensorferry.cluster;
  requires io.tensorferry.gpu;
  requires io.tensorferry.protocol;
  requires io.tensorferry.services;
  requires io.tensorferry.streams;
  requires io.tensorferry.tensors;
  requires io.tensorferry.verbs;
  requires io.tensorferry.versions;
  requires scala.library;
  requires typesafe.config;
}
