package org.apache.hadoop.hive.metastore.txn; // The class that it extends is not public.

import org.apache.hadoop.hive.metastore.api.CheckLockRequest;
import org.apache.hadoop.hive.metastore.api.LockRequest;
import org.apache.hadoop.hive.metastore.api.LockResponse;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.NoSuchLockException;
import org.apache.hadoop.hive.metastore.api.NoSuchTxnException;
import org.apache.hadoop.hive.metastore.api.TxnAbortedException;

/** Derby's readers wait for its writers, so two of these calls at once would deadlock. */
public class OneLockCallAtATime extends CompactionTxnHandler {
  @Override
  public LockResponse lock(LockRequest request)
      throws NoSuchTxnException, TxnAbortedException, MetaException {
    synchronized (OneLockCallAtATime.class) {
      return super.lock(request);
    }
  }

  @Override
  public LockResponse checkLock(CheckLockRequest request)
      throws NoSuchTxnException, NoSuchLockException, TxnAbortedException, MetaException {
    synchronized (OneLockCallAtATime.class) {
      return super.checkLock(request);
    }
  }
}
