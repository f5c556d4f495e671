package kseq;

import java.util.List;

/** Some stretches of the input had {@code faults}. The rest is in the {@code partialAnswer}. */
public final class FaultException extends KseqException {
  private static final long serialVersionUID = 1;
  public final String partialAnswer;
  public final transient List<Job.Pass> faults;

  FaultException(String partialAnswer, List<Job.Pass> faults) {
    super(faults.get(0).message());
    this.partialAnswer = partialAnswer;
    this.faults = faults;
  }
}
