package kseq;

/** A file or an input that cannot be used. The message says why. */
public class KseqException extends RuntimeException {
  private static final long serialVersionUID = 1;

  KseqException(String message) {
    super(message);
  }

  KseqException(String message, Throwable cause) {
    super(message, cause);
  }
}
