package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The jobs that wait, in a line for each caller. Callers take turns. Not thread-safe. */
final class FairQueue {
  private static final class Line {
    final ArrayDeque<Job> jobs = new ArrayDeque<>();
    long costNs;
  }

  /** The jobs that could share a batch. */
  private static final class Group {
    final Batches.Shape shape;
    long rows;

    Group(Batches.Shape shape) {
      this.shape = shape;
    }
  }

  /** In the order of their turns. None is empty. */
  private final Map<Caller, Line> lines = new LinkedHashMap<>();

  private final Map<Batches.Shape, Group> groups = new HashMap<>();

  /** By identity, since a shape is slow to hash and the queue is searched often. */
  private final Map<Job, Group> groupOf = new HashMap<>();

  private int size;

  int size() {
    return size;
  }

  void add(Job job) {
    Line line = lines.computeIfAbsent(job.caller, caller -> new Line());
    line.jobs.add(job);
    line.costNs += job.costNs;
    size++;
    if (job.shape != null) {
      Group group = groups.computeIfAbsent(job.shape, Group::new);
      group.rows += job.rows;
      groupOf.put(job, group);
    }
  }

  /** The work that would come before a new job. Each other caller gets as much as the job's own. */
  long costAheadNs(Job job) {
    Line own = lines.get(job.caller);
    long shareNs = job.costNs + (own == null ? 0 : own.costNs);
    long aheadNs = 0;
    for (Line line : lines.values()) {
      aheadNs += Math.min(line.costNs, shareNs);
    }
    return aheadNs;
  }

  /** Takes the newest job of the caller with the most. Of equals, that is {@code latest}. */
  Job takeSurplus(Caller latest) {
    Line longest = lines.get(latest);
    for (Line line : lines.values()) {
      if (longest == null || line.jobs.size() > longest.jobs.size()) {
        longest = line;
      }
    }
    Job job = requireNonNull(longest).jobs.removeLast();
    onRemoved(job);
    return job;
  }

  List<Job> takeAll(Predicate<Job> wanted) {
    List<Job> taken = new ArrayList<>();
    for (Line line : lines.values()) {
      line.jobs.removeIf(job -> wanted.test(job) && taken.add(job));
    }
    taken.forEach(this::onRemoved);
    return taken;
  }

  /**
   * Takes the jobs of the next run, or none if all wait for their batches to fill.
   *
   * @param hurry whether none should wait for that
   * @param discards gets each job whose turn has come, and says whether it has ended it
   */
  List<Job> takeRun(long nowNs, boolean hurry, Predicate<Job> discards) {
    for (Job lead = firstDue(nowNs, hurry); lead != null; lead = firstDue(nowNs, hurry)) {
      Group group = lead.shape == null ? null : groupOf.get(lead);
      remove(lead);
      if (!discards.test(lead)) {
        List<Job> run = group == null ? List.of(lead) : fill(lead, group, discards);
        // The lead goes last, so that callers who are in every batch also take turns to lead.
        for (int i = 1; i <= run.size(); i++) {
          moveToBack(run.get(i % run.size()).caller);
        }
        return run;
      }
    }
    return List.of();
  }

  /** How long until a job is due. */
  long untilDueNs(long nowNs) {
    long soonestNs = Long.MAX_VALUE;
    for (Job job : groupOf.keySet()) {
      soonestNs = Math.min(soonestNs, job.dueNs - nowNs);
    }
    return soonestNs;
  }

  private @Nullable Job firstDue(long nowNs, boolean hurry) {
    for (Line line : lines.values()) {
      for (Job job : line.jobs) {
        if (hurry
            || job.shape == null
            || nowNs - job.dueNs >= 0
            || requireNonNull(groupOf.get(job)).rows >= job.route.method.maxRows) {
          return job;
        }
      }
    }
    return null;
  }

  /** Adds every caller's first job of the group, then every caller's second, and so on. */
  private List<Job> fill(Job lead, Group group, Predicate<Job> discards) {
    record Place(int round, Job job) {}
    List<Place> places = new ArrayList<>();
    for (Line line : lines.values()) {
      int round = line.jobs.getFirst().caller == lead.caller ? 1 : 0;
      for (Job job : line.jobs) {
        if (groupOf.get(job) == group) {
          places.add(new Place(round++, job));
        }
      }
    }
    places.sort(Comparator.comparingInt(Place::round));
    List<Job> run = new ArrayList<>(List.of(lead));
    long room = lead.route.method.maxRows - lead.rows;
    for (Place place : places) {
      if (place.job.rows <= room) {
        remove(place.job);
        if (!discards.test(place.job)) {
          run.add(place.job);
          room -= place.job.rows;
        }
      }
    }
    return run;
  }

  private void moveToBack(Caller caller) {
    Line line = lines.remove(caller);
    if (line != null) {
      lines.put(caller, line);
    }
  }

  private void remove(Job job) {
    requireNonNull(lines.get(job.caller)).jobs.remove(job);
    onRemoved(job);
  }

  private void onRemoved(Job job) {
    size--;
    Line line = lines.get(job.caller);
    if (line != null) {
      line.costNs -= job.costNs;
      if (line.jobs.isEmpty()) {
        lines.remove(job.caller);
      }
    }
    Group group = job.shape == null ? null : groupOf.remove(job);
    if (group != null) {
      group.rows -= job.rows;
      if (group.rows == 0) {
        groups.remove(group.shape);
      }
    }
  }
}
